EXTRA_DIST += test/tuning/cases.py
