apiVersion: 1
datasources:
  - name: vocfleet metrics
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
  - name: vocfleet records
    type: grafana-postgresql-datasource
    url: postgresql:5432
    user: vocfleet_grafana
    secureJsonData:
      password: $DATABASE_PASSWORD
    jsonData:
      database: vocfleet
      maxOpenConns: 10
      sslmode: verify-full
      tlsConfigurationMethod: file-path
      sslRootCertFile: /etc/vocfleet/ca.crt
