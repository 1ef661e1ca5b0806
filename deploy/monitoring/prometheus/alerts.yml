# Alerts for Skidway. docs/monitoring.md is their runbook, and tests/monitoring/alerts.yml has a test for each.
#
# Leaders, coordinators and the active controller change. So a rule about the cluster drops the label `instance`, or
# every change would start its wait afresh.

groups:
  - name: skidway-nodes
    rules:
      - alert: SkidwayBrokerDown
        expr: max by (cluster, broker) (skidway_controller_broker_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Broker {{ $labels.broker }} is down
          description: Start it, or take it out with `skidway broker decommission {{ $labels.broker }}`.

      - alert: SkidwayControllerDown
        expr: max by (cluster, controller) (skidway_quorum_member_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Controller {{ $labels.controller }} is down, or has no vote
          description: Start it, or use `skidway controller replace`, before the quorum loses another.

      - alert: SkidwayNoActiveController
        expr: group by (cluster) (up{job="skidway"}) unless on (cluster) skidway_controller_active == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No controller is active, so nothing can fail over
          description: Start a majority of the controllers, and check that they reach each other.

      - alert: SkidwayNodeUnreachable
        expr: up{job="skidway"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Prometheus cannot scrape {{ $labels.instance }}
          description: The node's own alerts cannot fire. Prometheus's page of targets gives the cause.

      - alert: SkidwayCertificateExpiring
        expr: skidway_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A certificate in {{ $labels.file }} on {{ $labels.instance }} expires within 14 days
          description: Replace the file. The node reloads it without a restart.

      - alert: SkidwayCertificateNotReloaded
        expr: skidway_certificate_reload_failing == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses its new certificate, and still uses the old one"
          description: Its log gives the cause. Mend the files before it restarts.

  - name: skidway-partitions
    rules:
      # A rolling restart keeps some partition short of a replica throughout, but no one follower behind for long.
      # The second case is a follower that trails by less, or keeps dropping out: for 45 minutes of the last 60.
      - alert: SkidwayUnderReplicatedPartitions
        expr: |
          (
            sum by (cluster) (skidway_under_replicated_partitions) > 0
            and max by (cluster) (skidway_replication_lag_seconds) > 300
          ) or (
            max_over_time(sum by (cluster) (skidway_under_replicated_partitions)[5m:1m]) > 0
            and count_over_time((sum by (cluster) (skidway_under_replicated_partitions) > 0)[1h:1m]) >= 45
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Partitions that lack a replica: {{ $value }}"
          description: "`skidway cluster health` names the replicas. Start their broker, or look at its disk and network."

      - alert: SkidwayUnderMinIsrPartitions
        expr: sum by (cluster) (skidway_under_min_isr_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Partitions that refuse writes for want of in-sync replicas: {{ $value }}"
          description: Bring back the brokers that `skidway cluster health` names, and stop no others.

      - alert: SkidwayOfflinePartitions
        expr: max by (cluster) (skidway_controller_offline_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Partitions without a leader: {{ $value }}"
          description: Bring back the brokers that `skidway cluster health` names. `skidway partition elect` loses records.

      - alert: SkidwayFaultyReplicas
        expr: skidway_faulty_replicas > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Replicas out of service on {{ $labels.instance }}: {{ $value }}"
          description: Its log names the files. If the disk is failing, replace it.

  - name: skidway-disks
    rules:
      # The broker's forecast knows where retention will hold each log, and the trend shows that the writes go on.
      # The second case is something else filling the volume.
      - alert: SkidwayDiskWillFill
        expr: |
          (
            skidway_storage_time_to_full_seconds < 6 * 3600
            and predict_linear(skidway_storage_used_bytes[10m], 6 * 3600) > skidway_storage_capacity_bytes
          )
          or predict_linear(skidway_storage_capacity_bytes[10m], 6 * 3600) < skidway_storage_used_bytes
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} will be out of space within 6 hours"
          description: "`skidway retention report` shows what grows. Set retention.bytes, or add space or a broker."

      # A broker at its limit takes records again for a moment whenever a segment goes.
      - alert: SkidwayWritesRefusedForSpace
        expr: max_over_time(skidway_storage_full[5m]) == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses records for lack of space"
          description: Lower a topic's retention, trim one, or add space. Writes resume by themselves.

      - alert: SkidwayUploadsFailing
        expr: |
          sum by (cluster) (skidway_remote_backlog_bytes) > 0
          and sum by (cluster) (rate(skidway_remote_failed_chores_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Segments cannot be uploaded, and pile up on the brokers' disks
          description: "`skidway cluster health` gives the object store's error."

  - name: skidway-retention
    rules:
      - alert: SkidwayCeilingOverdue
        expr: skidway_overdue_ceilings > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} still stores records that are past retention.max.ms and its grace"
          description: "`skidway cluster health` names the partitions. Restore their ISR, or make room for the rewrite."

      # A broker that is down reports nothing, but the controller knows that its receipt is missing.
      - alert: SkidwayErasureOverdue
        expr: |
          sum by (cluster) (skidway_overdue_erasures) > 0
          or max by (cluster) (skidway_controller_oldest_open_erasure_age_seconds) > 3600
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: An erasure is held up, or has lacked a receipt for over an hour
          description: "`skidway audit` gives its number, and `skidway erase --status NUMBER` whom it waits for."

      # Only a partition that has reached retention.bytes counts, so a young topic does not.
      - alert: SkidwayWindowShorterThanWanted
        expr: |
          min by (cluster, topic) (skidway_topic_size_limited_window_seconds)
          < 0.9 * max by (cluster, topic) (skidway_topic_wanted_window_seconds)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Topic {{ $labels.topic }} holds only {{ $value | humanizeDuration }}, less than its retention.ms
          description: Raise retention.bytes to what `skidway retention report` says, or set retention.ms to what you need.

  - name: skidway-groups
    rules:
      # A group that is catching up, or that runs only now and then, is left alone.
      - alert: SkidwayGroupLagGrowing
        expr: |
          max by (cluster, group, topic) (skidway_group_lag_seconds) > 300
          and max by (cluster, group, topic) (skidway_group_lag_seconds)
            > max by (cluster, group, topic) (skidway_group_lag_seconds offset 10m)
          and sum by (cluster, group, topic) (skidway_group_lag_records)
            >= sum by (cluster, group, topic) (skidway_group_lag_records offset 10m)
          and on (cluster, group) skidway_group_members > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Group {{ $labels.group }} is {{ $value | humanizeDuration }} behind on {{ $labels.topic }}, and falling back
          description: "`skidway group describe` shows the partitions and their members. Mend the consumers, or add some."

      - alert: SkidwayGroupAboutToLoseRecords
        expr: max by (cluster, group, topic) (skidway_group_retention_used_ratio) >= 0.8
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Retention is about to delete records of {{ $labels.topic }} that group {{ $labels.group }} has not read
          description: Raise the topic's retention until the group has caught up, or delete a group that is not needed.
