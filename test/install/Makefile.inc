EXTRA_DIST += \
    test/install/cases.py \
    test/install/common.py \
    test/install/configure.py \
    test/install/launcher.py \
    test/install/mps.py \
    test/install/packages.py \
    test/install/plugin.py
