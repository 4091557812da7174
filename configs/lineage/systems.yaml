# What lies on both sides of the pipeline in ../pipelines/orders.yaml.
system: shop
type: database
cluster: postgres-eu
owner: payments
write_mode: upsert
---
system: orders-cdc
type: cdc
logic: Publishes each row that is added to the orders table.
owner: platform
contact: "#platform-oncall"
sla: {freshness: 1m}
cadence: real_time
reads: [{system: shop}]
writes: [{system: orders, cluster: kafka-eu}]
---
# Two data centres that mirror each other.
system: orders
type: topic
cluster: kafka-eu
write_mode: append
mirrors: [{system: orders, cluster: kafka-us}]
---
system: orders
type: topic
cluster: kafka-us
write_mode: append
mirrors: [{system: orders, cluster: kafka-eu}]
---
system: bridge
type: service
owner: platform
reads: [{system: orders, cluster: kafka-eu}]
writes: [{stream: ORDERS, subjects: ["orders.>"]}]
---
system: raw.orders
type: table
cluster: warehouse
owner: analytics
contact: analytics@example.com
cadence: near_real_time
write_mode: upsert
dbt: source.shop.raw.orders
reads: [{pipeline: orders-per-5m}]
