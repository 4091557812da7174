# Settings for a host on the cluster of n1, n2 and n3. Give each host its own name,
# and its own HTTP address if they share a machine:
#
#   wasmark serve --config configs/cluster/host.yaml --name a --listen 127.0.0.1:8471

nats:
  - nats://127.0.0.1:4221
  - nats://127.0.0.1:4222
  - nats://127.0.0.1:4223
replicas: 3
