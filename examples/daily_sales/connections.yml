wh:
  local:
    conn_type: sqlite
    extra:
      database: outputs/warehouse.db
