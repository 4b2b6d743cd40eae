EXTRA_DIST += .ci/layers.py test/layers/cases.py
