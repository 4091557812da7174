# Settings for one host with its own broker. The values shown are the defaults.
#
#   wasmark serve --config configs/host.yaml
#
# docs/settings.md describes every key.

data-dir: ./wasmark-data
nats-listen: 127.0.0.1:4222
sync: 2m                    # only `always` survives a power cut

# To use your own NATS instead:
# nats: tls://nats.example.com:4222
# creds: /etc/wasmark/host.creds

# labels: zone=a,disk=ssd   # for pipelines with a placement
prefix: WASMARK
lease: 12s
checkpoint-interval: 30s

listen: 127.0.0.1:8470
log-level: info
log-format: text
