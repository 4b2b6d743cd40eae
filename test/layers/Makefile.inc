EXTRA_DIST += .ci/layers.py test/layers/cases.py test/layers/links.py
