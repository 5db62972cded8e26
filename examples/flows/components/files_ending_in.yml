name: files_ending_in
args:
  hook: FileSystemHook
  suffix: str

tasks:
  entries:
    function: typhoon.filesystem.list_directory
    args:
      hook: !Py $ARG.hook
      path: /

  matching:
    input: entries
    function: typhoon.flow_control.filter
    args:
      filter_func: !Py "lambda path: path.endswith($ARG.suffix)"
      data: !Py $BATCH

output: matching
