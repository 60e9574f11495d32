"""Thirty queries of a dashboard for the node exporter. `$range` must hold several scrapes.

Prometheus 2 answers them as 3 does, provided that no sample lies exactly on the start of a range.
"""

DISKS = 'device!~"(loop|ram).*"'
QUERIES = [
    "up",
    "node_load1",
    "count by (instance) (count by (instance, cpu) (node_cpu_seconds_total))",
    "sum by (mode) (rate(node_cpu_seconds_total[$range]))",
    '100 * (1 - avg by (instance) (rate(node_cpu_seconds_total{mode="idle"}[$range])))',
    'sum without (cpu) (irate(node_cpu_seconds_total{mode=~"user|system"}[$range]))',
    "rate(node_cpu_seconds_total[$range]) / ignoring (mode) group_left "
    "sum without (mode) (rate(node_cpu_seconds_total[$range]))",
    'node_load5 / scalar(count(node_cpu_seconds_total{mode="idle"}))',
    "node_memory_MemTotal_bytes - node_memory_MemFree_bytes - (node_memory_Cached_bytes + node_memory_Buffers_bytes)",
    "round(100 - 100 * node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes, 0.1)",
    '{__name__=~"node_memory_Swap(Total|Free)_bytes"}',
    '1 - node_filesystem_avail_bytes{fstype!="rootfs"} / (node_filesystem_size_bytes > 0)',
    "predict_linear(node_memory_MemAvailable_bytes[$range], 3600)",
    "deriv(node_memory_MemFree_bytes[$range])",
    f"sum(increase(node_disk_written_bytes_total{{{DISKS}}}[$range])) or vector(0)",
    "8 * rate(node_network_receive_bytes_total[$range])",
    "topk(3, node_scrape_collector_duration_seconds)",
    "quantile(0.9, node_scrape_collector_duration_seconds)",
    "stddev by (instance) (node_scrape_collector_duration_seconds)",
    "max_over_time(scrape_duration_seconds[$range])",
    "quantile_over_time(0.5, go_memstats_alloc_bytes[$range])",
    "avg_over_time(node_procs_running[$range]) > bool 1",
    "changes(node_context_switches_total[$range]) + resets(node_forks_total[$range])",
    "delta(node_memory_MemFree_bytes[$range]) - idelta(node_memory_MemFree_bytes[$range])",
    "time() - node_boot_time_seconds",
    "timestamp(up) - timestamp(up offset $range)",
    "node_load1 * on (instance) group_left (nodename) node_uname_info",
    'label_replace(up, "host", "$1", "instance", "(.*):\\\\d+")',
    'count_values("succeeded", node_scrape_collector_success) unless absent(up)',
    "max_over_time(rate(node_context_switches_total[$range])[10500ms:1s])",
]
