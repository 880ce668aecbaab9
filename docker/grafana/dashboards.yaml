apiVersion: 1
providers:
  - name: vocfleet
    folder: vocfleet
    type: file
    options:
      path: /etc/vocfleet/dashboards
