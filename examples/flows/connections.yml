landing:
  local:
    conn_type: local_storage
    extra:
      base_path: landing

reports:
  local:
    conn_type: local_storage
    extra:
      base_path: outputs/reports

warehouse:
  local:
    conn_type: sqlite
    extra:
      database: outputs/warehouse.db
