# Prometheus alerting rules for gpugate. They expect the scrape job to be named gpugate.
groups:
  - name: gpugate
    rules:
      - alert: GpugateServerDown
        expr: up{job="gpugate"} == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The gpugate server does not answer
          description: Prologs are using the last gate answers that the agents saved.

      - alert: GpugateDenialCapReached
        expr: gpugate_denial_cap_held_back_nodes > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} failed nodes still take jobs"
          description: So many nodes have failed that the gate denies no more. Suspect the profile or an upgrade.

      - alert: GpugateNodeFailed
        expr: gpugate_node_status{status="fail"} unless on (instance, node) gpugate_node_in_maintenance
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.node }} has failed"
          description: "gpugate status {{ $labels.node }} names the part and the remedy."

      - alert: GpugateFabricFault
        expr: gpugate_fabric_findings > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.code }} {{ $labels.leaf }}"
          description: A fault in the fabric keeps the nodes behind it from passing.

      - alert: GpugateAgentSilent
        expr: gpugate_agent_age_seconds > 120 unless on (instance, node) gpugate_node_in_maintenance
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The agent on {{ $labels.node }} is silent"
          description: "What is known of the node is {{ $value | humanizeDuration }} old."

      - alert: GpugateRailSlow
        expr: |
          gpugate_bandwidth_bytes_per_second{measure="rail/all_reduce"}
            < on (instance, node) group_left
          0.9 * quantile by (instance, node) (0.5, gpugate_bandwidth_bytes_per_second{measure="rail/all_reduce"})
          unless on (instance, node) gpugate_node_status{status="fail"}
        labels: { severity: info }
        annotations:
          summary: "Rail {{ $labels.rail }} of {{ $labels.node }} is over 10% slower than its others"
          description: The node has not failed for it. Retest it when it is idle.

      - alert: GpugateNodesNotAccepted
        expr: gpugate_nodes{status=~"inconclusive|expired"} > 0
        for: 1d
        labels: { severity: info }
        annotations:
          summary: "{{ $value }} nodes have been {{ $labels.status }} for a day"
          description: gpugate status lists them, with the command that retests them.

      - alert: GpugateWaiverExpiring
        expr: gpugate_node_waiver_expiry_timestamp_seconds - time() < 3 * 86400
        labels: { severity: info }
        annotations:
          summary: "A waiver on {{ $labels.node }} expires in {{ $value | humanizeDuration }}"
          description: What it excuses will count again.
