"""The programs that compare.py measures Oarlock against. rivals.py lists their settings."""
