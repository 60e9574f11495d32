"""Show where a data folder's bytes go, by column and by file, and custody's share of them."""

import argparse
from collections import Counter
from pathlib import Path

from ripstop.segment.reader import read_manifest
from ripstop.system.disk import Disk


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a data folder that has been sealed")
    folder, sizes, rows = parser.parse_args().folder, Counter(), 0
    for segment in (folder / "segments").iterdir():
        manifest = read_manifest(Disk(), segment)[0]
        rows += sum(span.rows for span in manifest.summary.key_ranges.values())
        sizes.update({file.name: file.stat().st_size for file in segment.iterdir()})
        for name in manifest.summary.key_ranges:
            table = manifest.tables[name]
            sizes["footers"] += table.footer_size
            del sizes[f"{name}.parquet"]
            for group in table.groups:
                sizes.update(
                    {f"{name}: {column}": size for column, size in zip(table.columns, group.sizes, strict=True)}
                )
    total = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
    custody = sum(size for name, size in sizes.items() if name == "batches.parquet" or name.endswith(": shape"))
    shown = [f"{name} {size / rows:.2f}" for name, size in sizes.most_common() if size >= total / 200]
    print(f"{total / rows:.2f} bytes a row over {rows} rows, custody {custody / total:.2%}:", ", ".join(shown))


if __name__ == "__main__":
    main()
