from setuptools import find_packages, setup

# setup.cfg cannot add to the packages that are found, and recipes/ lies outside installkit/.
setup(packages=[*find_packages(include=["installkit", "installkit.*"]), "installkit.recipes"])
