node_pools = [
  { name = "web" },
  { name = "search" },
]

node_pools_linux_node_configs_sysctls = {
  all    = { "net.core.somaxconn" = 4096 }
  web    = { "net.core.somaxconn" = 16384, "net.ipv4.tcp_rmem" = "4096 87380 16777216" }
  search = { "vm.max_map_count" = 262144 }
}

node_pools_labels = {
  all = { env = "prod" }
}

node_pools_taints = {
  search = [{ key = "dedicated", value = "search", effect = "NO_SCHEDULE" }]
}
