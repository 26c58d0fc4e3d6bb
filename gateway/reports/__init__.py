"""Reports on the request log, for the API, the commands and the console.

A new report is a folder like `search_quality`: report.py holds its `Figures` models, and
analysis.py a function from a SQL `Connection` to them. A handler passes that function to
`ReportRunner.run`; a command passes it to `Database.read_sync`. Printing is in cli/output.
"""
