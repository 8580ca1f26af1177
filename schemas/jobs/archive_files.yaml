description: Moves processed files out of the inbox
uses: [common]
load: false  # Not even an environment's implicit load may move its folders.
variables:
  keep_days: {type: int, default: 30, min: 1}
  target:    {type: path, default: {expr: "archive + '/' + strftime(run.now, '%Y/%m')"}}
