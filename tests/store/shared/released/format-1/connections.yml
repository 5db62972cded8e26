shop:
  local: {conn_type: sqlite, extra: {database: shop.db}}
