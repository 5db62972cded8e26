# Load each CSV file of a folder into a table, and write a report of the largest orders.
#   dbnd run examples/flows/pickup.yml --set largest=2
#   dbnd test examples/flows/pickup.yml
name: pickup
schedule_interval: rate(10 minutes)

tasks:
  csv_files:
    component: components.files_ending_in
    args:
      hook: !Hook landing
      suffix: .csv

  read:
    input: csv_files
    function: typhoon.filesystem.read_data
    args:
      hook: !Hook landing
      path: !Py $BATCH

  load:
    input: read
    function: functions.loading.csv_to_table
    args:
      hook: !Hook warehouse
      content: !Py $BATCH.data
      table_name: !Py transformations.naming.table_of($BATCH.info['name'])

  has_orders:
    input: load
    component: typhoon.ifthen
    args:
      condition: !Py "lambda table: table == 'orders'"
      data: !Py $BATCH

  largest_orders:
    input: has_orders.then
    function: typhoon.relational.execute_query
    args:
      hook: !Hook warehouse
      query: SELECT id, amount FROM orders ORDER BY amount DESC LIMIT ?
      query_params: [!Var largest]

  report:
    input: largest_orders
    function: typhoon.filesystem.write_data
    args:
      hook: !Hook reports
      path: !Py f"/{$DAG_CONTEXT.interval_start:%Y-%m-%dT%H%M}.csv"
      data: !MultiStep
        - !Py pd.DataFrame($BATCH.batch, columns=$BATCH.columns)
        - !Py $1.to_csv(index=False, lineterminator="\n")

output: report

tests:
  report:
    execution_time: 2026-03-01 06:25:00
    batch: !Py types.SimpleNamespace(columns=['id', 'amount'], batch=[(7, 12.5)])
    expected:
      path: /2026-03-01T0610.csv
      data: "id,amount\n7,12.5\n"
