# For `promtool test rules`. Each alert fires in one test, and stays quiet throughout another that comes close.
# There is a sample each minute: `1x5` is six of 1, `0+10x5` counts up by ten, and `_x5` is five that are missing.

rule_files: [../../deploy/monitoring/prometheus/alerts.yml]
evaluation_interval: 1m

tests:
  - name: a broker stays down, while the active controller changes
    interval: 1m
    input_series:
      - {series: 'skidway_controller_broker_up{instance="a",broker="2"}', values: 1 0x2 stale}
      - {series: 'skidway_controller_broker_up{instance="b",broker="2"}', values: _x4 0x5}
    alert_rule_test:
      - alertname: SkidwayBrokerDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, broker: "2"}
            exp_annotations:
              summary: Broker 2 is down
              description: Start it, or take it out with `skidway broker decommission 2`.

  - name: brokers restart in turn
    interval: 1m
    input_series:
      - {series: 'skidway_controller_broker_up{broker="1"}', values: 1 0x3 1x60}
      - {series: 'skidway_controller_broker_up{broker="2"}', values: 1x4 0x3 1x60}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertname="SkidwayBrokerDown",alertstate="firing"}[1d])', eval_time: 60m, exp_samples: []}

  - name: a controller stays down
    interval: 1m
    input_series:
      - {series: 'skidway_quorum_member_up{controller="102"}', values: 1 0x9}
    alert_rule_test:
      - alertname: SkidwayControllerDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, controller: "102"}
            exp_annotations:
              summary: Controller 102 is down, or has no vote
              description: Start it, or use `skidway controller replace`, before the quorum loses another.

  - name: a controller restarts
    interval: 1m
    input_series:
      - {series: 'skidway_quorum_member_up{controller="102"}', values: 1 0x3 1x60}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertname="SkidwayControllerDown",alertstate="firing"}[1d])', eval_time: 60m, exp_samples: []}

  - name: no controller of one cluster answers
    interval: 1m
    input_series:
      - {series: 'up{job="skidway",cluster="east"}', values: 1x9}
      - {series: 'up{job="skidway",cluster="west"}', values: 1x9}
      - {series: 'skidway_controller_active{cluster="east"}', values: 1 stale}
      - {series: 'skidway_controller_active{cluster="west"}', values: 1x9}
    alert_rule_test:
      - alertname: SkidwayNoActiveController
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, cluster: east}
            exp_annotations:
              summary: No controller is active, so nothing can fail over
              description: Start a majority of the controllers, and check that they reach each other.

  - name: only a standby is left
    interval: 1m
    input_series:
      - {series: 'up{job="skidway"}', values: 1x9}
      - {series: 'skidway_controller_active{instance="a"}', values: 1 0x9}
    alert_rule_test:
      - alertname: SkidwayNoActiveController
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No controller is active, so nothing can fail over
              description: Start a majority of the controllers, and check that they reach each other.

  - name: a scrape falls into an election
    interval: 1m
    input_series:
      - {series: 'up{job="skidway"}', values: 1x60}
      - {series: 'skidway_controller_active{instance="a"}', values: 1 0x60}
      - {series: 'skidway_controller_active{instance="b"}', values: 0 0 1x60}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertname="SkidwayNoActiveController",alertstate="firing"}[1d])', eval_time: 60m, exp_samples: []}

  - name: a node cannot be scraped
    interval: 1m
    input_series:
      - {series: 'up{job="skidway",instance="a"}', values: 1 0x9}
    alert_rule_test:
      - alertname: SkidwayNodeUnreachable
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: skidway, instance: a}
            exp_annotations:
              summary: Prometheus cannot scrape a
              description: The node's own alerts cannot fire. Prometheus's page of targets gives the cause.

  - name: a node restarts, and another job's target is down
    interval: 1m
    input_series:
      - {series: 'up{job="skidway"}', values: 1 0x3 1x60}
      - {series: 'up{job="other"}', values: 0x60}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertname="SkidwayNodeUnreachable",alertstate="firing"}[1d])', eval_time: 60m, exp_samples: []}

  - name: a certificate has 13 days left
    interval: 1m
    input_series:
      - {series: 'skidway_certificate_expiry_timestamp_seconds{instance="a",file="node.crt"}', values: 1123200x20}
    alert_rule_test:
      - alertname: SkidwayCertificateExpiring
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, file: node.crt}
            exp_annotations:
              summary: A certificate in node.crt on a expires within 14 days
              description: Replace the file. The node reloads it without a restart.

  - name: a certificate has 15 days left
    interval: 1m
    input_series:
      - {series: 'skidway_certificate_expiry_timestamp_seconds', values: 1296000x60}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertname="SkidwayCertificateExpiring",alertstate="firing"}[1d])', eval_time: 60m, exp_samples: []}

  - name: a new certificate stays unusable
    interval: 1m
    input_series:
      - {series: 'skidway_certificate_reload_failing{instance="a"}', values: 0 1x20}
    alert_rule_test:
      - alertname: SkidwayCertificateNotReloaded
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a refuses its new certificate, and still uses the old one
              description: Its log gives the cause. Mend the files before it restarts.

  - name: a key is copied a little after its certificate
    interval: 1m
    input_series:
      - {series: 'skidway_certificate_reload_failing', values: 0 1x2 0x60}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertname="SkidwayCertificateNotReloaded",alertstate="firing"}[1d])', eval_time: 60m, exp_samples: []}

  - name: a follower stays behind
    interval: 1m
    input_series:
      - {series: 'skidway_under_replicated_partitions{instance="a"}', values: 3x20}
      - {series: 'skidway_under_replicated_partitions{instance="b"}', values: 4x20}
      - {series: 'skidway_replication_lag_seconds{follower="3"}', values: 0+60x20}
    alert_rule_test:
      - alertname: SkidwayUnderReplicatedPartitions
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Partitions that lack a replica: 7"
              description: "`skidway cluster health` names the replicas. Start their broker, or look at its disk and network."

  - name: a follower trails a little, and is back in sync only for moments
    interval: 1m
    input_series:
      - {series: 'skidway_under_replicated_partitions', values: 2x8 0 2x8 0 2x8 0 2x8 0 2x8 0 2x8 0}
      - {series: 'skidway_replication_lag_seconds{follower="3"}', values: 60x60}
    alert_rule_test:
      - alertname: SkidwayUnderReplicatedPartitions
        eval_time: 59m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Partitions that lack a replica: 2"
              description: "`skidway cluster health` names the replicas. Start their broker, or look at its disk and network."

  - name: a rolling restart always has one follower behind
    interval: 1m
    input_series:
      - {series: 'skidway_under_replicated_partitions', values: 7x23 0x40}
      - {series: 'skidway_replication_lag_seconds{follower="1"}', values: 0+60x7 0x60}
      - {series: 'skidway_replication_lag_seconds{follower="2"}', values: 0x7 0+60x7 0x60}
      - {series: 'skidway_replication_lag_seconds{follower="3"}', values: 0x15 0+60x7 0x60}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertname="SkidwayUnderReplicatedPartitions",alertstate="firing"}[1d])', eval_time: 60m, exp_samples: []}

  - name: partitions stay below their minimum
    interval: 1m
    input_series:
      - {series: 'skidway_under_min_isr_partitions{instance="a"}', values: 0 2x5}
    alert_rule_test:
      - alertname: SkidwayUnderMinIsrPartitions
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Partitions that refuse writes for want of in-sync replicas: 2"
              description: Bring back the brokers that `skidway cluster health` names, and stop no others.

  - name: one scrape finds a partition below its minimum
    interval: 1m
    input_series:
      - {series: 'skidway_under_min_isr_partitions', values: 0 2 0x60}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertname="SkidwayUnderMinIsrPartitions",alertstate="firing"}[1d])', eval_time: 60m, exp_samples: []}

  - name: partitions stay without a leader
    interval: 1m
    input_series:
      - {series: 'skidway_controller_offline_partitions{instance="a"}', values: 0 5x5}
    alert_rule_test:
      - alertname: SkidwayOfflinePartitions
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Partitions without a leader: 5"
              description: Bring back the brokers that `skidway cluster health` names. `skidway partition elect` loses records.

  - name: one scrape finds partitions without a leader
    interval: 1m
    input_series:
      - {series: 'skidway_controller_offline_partitions', values: 0 5 0x60}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertname="SkidwayOfflinePartitions",alertstate="firing"}[1d])', eval_time: 60m, exp_samples: []}

  - name: a replica stays out of service
    interval: 1m
    input_series:
      - {series: 'skidway_faulty_replicas{instance="a"}', values: 0 1x20}
    alert_rule_test:
      - alertname: SkidwayFaultyReplicas
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: "Replicas out of service on a: 1"
              description: Its log names the files. If the disk is failing, replace it.

  - name: a damaged replica is rebuilt
    interval: 1m
    input_series:
      - {series: 'skidway_faulty_replicas', values: 0 1x4 0x60}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertname="SkidwayFaultyReplicas",alertstate="firing"}[1d])', eval_time: 60m, exp_samples: []}

  - name: the logs grow until the disk is full
    interval: 1m
    input_series:
      - {series: 'skidway_storage_used_bytes{instance="a"}', values: 0+10x30}
      - {series: 'skidway_storage_capacity_bytes{instance="a"}', values: 3000x30}
      - {series: 'skidway_storage_time_to_full_seconds{instance="a"}', values: 18000-60x30}
    alert_rule_test:
      - alertname: SkidwayDiskWillFill
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a will be out of space within 6 hours
              description: "`skidway retention report` shows what grows. Set retention.bytes, or add space or a broker."

  - name: something else fills the volume
    interval: 1m
    input_series:
      - {series: 'skidway_storage_used_bytes{instance="a"}', values: 1000x30}
      - {series: 'skidway_storage_capacity_bytes{instance="a"}', values: 3000-10x30}
    alert_rule_test:
      - alertname: SkidwayDiskWillFill
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a will be out of space within 6 hours
              description: "`skidway retention report` shows what grows. Set retention.bytes, or add space or a broker."

  - name: a young topic grows as fast, but its size limit will hold it
    interval: 1m
    input_series:
      - {series: 'skidway_storage_used_bytes{instance="a"}', values: 0+10x60}
      - {series: 'skidway_storage_capacity_bytes{instance="a"}', values: 3000x60}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertname="SkidwayDiskWillFill",alertstate="firing"}[1d])', eval_time: 60m, exp_samples: []}

  - name: a bulk load has ended, though it is still in the rates
    interval: 1m
    input_series:
      - {series: 'skidway_storage_used_bytes{instance="a"}', values: 0+500x3 1500x60}
      - {series: 'skidway_storage_capacity_bytes{instance="a"}', values: 3000x60}
      - {series: 'skidway_storage_time_to_full_seconds{instance="a"}', values: 60+60x60}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertname="SkidwayDiskWillFill",alertstate="firing"}[1d])', eval_time: 60m, exp_samples: []}

  - name: a move copies old records at full speed
    interval: 1m
    input_series:
      - {series: 'skidway_storage_used_bytes{instance="a"}', values: 0+40x40 1600x20}
      - {series: 'skidway_storage_capacity_bytes{instance="a"}', values: 3000x60}
      - {series: 'skidway_storage_time_to_full_seconds{instance="a"}', values: 900000-10000x40 500000x20}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertname="SkidwayDiskWillFill",alertstate="firing"}[1d])', eval_time: 60m, exp_samples: []}

  - name: one large file is copied to the volume
    interval: 1m
    input_series:
      - {series: 'skidway_storage_used_bytes{instance="a"}', values: 1000x60}
      - {series: 'skidway_storage_capacity_bytes{instance="a"}', values: 3000x9 1500x60}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertname="SkidwayDiskWillFill",alertstate="firing"}[1d])', eval_time: 60m, exp_samples: []}

  - name: a broker at its limit is full only now and then
    interval: 1m
    input_series:
      - {series: 'skidway_storage_full{instance="a"}', values: 0 1 0 0 1 0}
    alert_rule_test:
      - alertname: SkidwayWritesRefusedForSpace
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: a refuses records for lack of space
              description: Lower a topic's retention, trim one, or add space. Writes resume by themselves.

  - name: a disk is nearly full
    interval: 1m
    input_series:
      - {series: 'skidway_storage_full{instance="a"}', values: 0x60}
      - {series: 'skidway_storage_used_bytes{instance="a"}', values: 2999x60}
      - {series: 'skidway_storage_capacity_bytes{instance="a"}', values: 3000x60}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertname="SkidwayWritesRefusedForSpace",alertstate="firing"}[1d])', eval_time: 60m, exp_samples: []}

  - name: uploads keep failing
    interval: 1m
    input_series:
      - {series: 'skidway_remote_backlog_bytes', values: 0+100x30}
      - {series: 'skidway_remote_failed_chores_total', values: 0+2x30}
    alert_rule_test:
      - alertname: SkidwayUploadsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Segments cannot be uploaded, and pile up on the brokers' disks
              description: "`skidway cluster health` gives the object store's error."

  - name: a busy topic always has a segment waiting, and one upload fails
    interval: 1m
    input_series:
      - {series: 'skidway_remote_backlog_bytes', values: 100x60}
      - {series: 'skidway_remote_failed_chores_total', values: 0x9 1x60}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertname="SkidwayUploadsFailing",alertstate="firing"}[1d])', eval_time: 60m, exp_samples: []}

  - name: records outstay the ceiling
    interval: 1m
    input_series:
      - {series: 'skidway_overdue_ceilings{instance="a"}', values: 0 1x9}
    alert_rule_test:
      - alertname: SkidwayCeilingOverdue
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: a still stores records that are past retention.max.ms and its grace
              description: "`skidway cluster health` names the partitions. Restore their ISR, or make room for the rewrite."

  - name: a broker that was away catches up with the ceiling
    interval: 1m
    input_series:
      - {series: 'skidway_overdue_ceilings', values: _x9 8 3 1 0x60}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertname="SkidwayCeilingOverdue",alertstate="firing"}[1d])', eval_time: 60m, exp_samples: []}

  - name: a running replica cannot erase
    interval: 1m
    input_series:
      - {series: 'skidway_overdue_erasures{instance="a"}', values: 0 1x20}
      - {series: 'skidway_controller_oldest_open_erasure_age_seconds', values: 0+60x20}
    alert_rule_test:
      - alertname: SkidwayErasureOverdue
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: An erasure is held up, or has lacked a receipt for over an hour
              description: "`skidway audit` gives its number, and `skidway erase --status NUMBER` whom it waits for."

  - name: an erasure waits for a broker that is down
    interval: 1m
    input_series:
      - {series: 'skidway_overdue_erasures{instance="a"}', values: 0x80}
      - {series: 'skidway_controller_oldest_open_erasure_age_seconds', values: 0+60x80}
    alert_rule_test:
      - alertname: SkidwayErasureOverdue
        eval_time: 71m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: An erasure is held up, or has lacked a receipt for over an hour
              description: "`skidway audit` gives its number, and `skidway erase --status NUMBER` whom it waits for."

  - name: a large erasure takes most of an hour, with a restart
    interval: 1m
    input_series:
      - {series: 'skidway_overdue_erasures', values: 0x9 1x3 0x90}
      - {series: 'skidway_controller_oldest_open_erasure_age_seconds', values: 0+60x50 0x40}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertname="SkidwayErasureOverdue",alertstate="firing"}[1d])', eval_time: 90m, exp_samples: []}

  - name: size cuts a day down to two hours
    interval: 1m
    input_series:
      - {series: 'skidway_topic_wanted_window_seconds{instance="a",topic="orders"}', values: 86400x40}
      - {series: 'skidway_topic_wanted_window_seconds{instance="b",topic="orders"}', values: 86400x40}
      - {series: 'skidway_topic_size_limited_window_seconds{instance="b",topic="orders"}', values: 7200x40}
    alert_rule_test:
      - alertname: SkidwayWindowShorterThanWanted
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, topic: orders}
            exp_annotations:
              summary: Topic orders holds only 2h 0m 0s, less than its retention.ms
              description: Raise retention.bytes to what `skidway retention report` says, or set retention.ms to what you need.

  - name: a young topic holds less than a day
    interval: 1m
    input_series:
      - {series: 'skidway_topic_wanted_window_seconds{instance="a",topic="orders"}', values: 86400x60}
      - {series: 'skidway_topic_held_window_seconds{instance="a",topic="orders"}', values: 0+60x60}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertname="SkidwayWindowShorterThanWanted",alertstate="firing"}[1d])', eval_time: 60m, exp_samples: []}

  - name: size and time all but agree
    interval: 1m
    input_series:
      - {series: 'skidway_topic_wanted_window_seconds{instance="a",topic="orders"}', values: 86400x60}
      - {series: 'skidway_topic_size_limited_window_seconds{instance="a",topic="orders"}', values: 80000x60}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertname="SkidwayWindowShorterThanWanted",alertstate="firing"}[1d])', eval_time: 60m, exp_samples: []}

  - name: a group reads more slowly than its topic is written
    interval: 1m
    input_series:
      - {series: 'skidway_group_lag_seconds{group="billing",topic="orders"}', values: 0+30x30}
      - {series: 'skidway_group_lag_records{group="billing",topic="orders"}', values: 0+100x30}
      - {series: 'skidway_group_members{group="billing"}', values: 2x30}
    alert_rule_test:
      - alertname: SkidwayGroupLagGrowing
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: warning, group: billing, topic: orders}
            exp_annotations:
              summary: Group billing is 11m 0s behind on orders, and falling back
              description: "`skidway group describe` shows the partitions and their members. Mend the consumers, or add some."

  - name: a member is stuck on a topic that nobody writes to
    interval: 1m
    input_series:
      - {series: 'skidway_group_lag_seconds{group="billing",topic="orders"}', values: 0+60x30}
      - {series: 'skidway_group_lag_records{group="billing",topic="orders"}', values: 1x30}
      - {series: 'skidway_group_members{group="billing"}', values: 1x30}
    alert_rule_test:
      - alertname: SkidwayGroupLagGrowing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, group: billing, topic: orders}
            exp_annotations:
              summary: Group billing is 20m 0s behind on orders, and falling back
              description: "`skidway group describe` shows the partitions and their members. Mend the consumers, or add some."

  - name: a group is idle
    interval: 1m
    input_series:
      - {series: 'skidway_group_lag_seconds{group="billing",topic="orders"}', values: 0x60}
      - {series: 'skidway_group_lag_records{group="billing",topic="orders"}', values: 0x60}
      - {series: 'skidway_group_members{group="billing"}', values: 2x60}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertname="SkidwayGroupLagGrowing",alertstate="firing"}[1d])', eval_time: 60m, exp_samples: []}

  - name: a group keeps up with a rising rate
    interval: 1m
    input_series:
      - {series: 'skidway_group_lag_seconds{group="billing",topic="orders"}', values: 1+1x60}
      - {series: 'skidway_group_lag_records{group="billing",topic="orders"}', values: 100+100x60}
      - {series: 'skidway_group_members{group="billing"}', values: 2x60}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertname="SkidwayGroupLagGrowing",alertstate="firing"}[1d])', eval_time: 60m, exp_samples: []}

  - name: a group works through a bulk load
    interval: 1m
    input_series:
      - {series: 'skidway_group_lag_seconds{group="billing",topic="orders"}', values: 600+60x60}
      - {series: 'skidway_group_lag_records{group="billing",topic="orders"}', values: 9000-100x60}
      - {series: 'skidway_group_members{group="billing"}', values: 2x60}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertname="SkidwayGroupLagGrowing",alertstate="firing"}[1d])', eval_time: 60m, exp_samples: []}

  - name: a nightly job is not running
    interval: 1m
    input_series:
      - {series: 'skidway_group_lag_seconds{group="billing",topic="orders"}', values: 0+60x60}
      - {series: 'skidway_group_lag_records{group="billing",topic="orders"}', values: 0+100x60}
      - {series: 'skidway_group_members{group="billing"}', values: 0x60}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertname="SkidwayGroupLagGrowing",alertstate="firing"}[1d])', eval_time: 60m, exp_samples: []}

  - name: unread records near their limit
    interval: 1m
    input_series:
      - {series: 'skidway_group_retention_used_ratio{group="billing",topic="orders"}', values: 0.7 0.81+0.01x5}
    alert_rule_test:
      - alertname: SkidwayGroupAboutToLoseRecords
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, group: billing, topic: orders}
            exp_annotations:
              summary: Retention is about to delete records of orders that group billing has not read
              description: Raise the topic's retention until the group has caught up, or delete a group that is not needed.

  - name: a group turns back in time, and later meets a burst
    interval: 1m
    input_series:
      - {series: 'skidway_group_retention_used_ratio{group="billing",topic="orders"}', values: 0.5+0.01x29 0.1x9 0.9 0.1x30}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertname="SkidwayGroupAboutToLoseRecords",alertstate="firing"}[1d])', eval_time: 60m, exp_samples: []}
