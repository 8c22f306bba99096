# The login comes from `ndr logins create --name grafana`, run with the same NDR_LOGIN_PASSWORD.
apiVersion: 1
datasources:
  - name: ndr
    uid: ndr
    type: grafana-postgresql-datasource
    url: $NDR_SQL_HOST
    user: grafana
    isDefault: true
    jsonData:
      database: $NDR_SQL_DATABASE
      sslmode: disable # For a server on another machine: verify-full
      maxOpenConns: 8
      postgresVersion: 1500
    secureJsonData:
      password: $NDR_LOGIN_PASSWORD
