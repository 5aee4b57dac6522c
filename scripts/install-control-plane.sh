#!/bin/sh
# Installs the Kubernetes control plane that the tests run against into the folder $1.
# Where it cannot, it leaves the reason in $1.missing: the tests that need it then skip, or fail if CI=true.
set -u
folder=$1

give_up() {
    echo "No Kubernetes control plane: $1." | tee "$folder.missing" >&2
    exit 0
}

installer=$(command -v micromamba || command -v mamba || command -v conda) ||
    give_up "installing it takes micromamba, mamba or conda, and none is on PATH"

rm -rf "$folder" "$folder.missing"
"$installer" create --quiet --yes --prefix "$folder" --override-channels -c conda-forge \
    kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 ||
    give_up "$(basename "$installer") could not install it from conda-forge for $(uname -sm)"
touch "$folder/installed"
