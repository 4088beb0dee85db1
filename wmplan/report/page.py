def write_report(runs, out=None): pass
