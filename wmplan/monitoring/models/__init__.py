"""The forecasters that `--model` chooses among. All follow the `predict` contract of docs/assess.md."""
