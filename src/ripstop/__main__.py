from ripstop.cli import main

main()
