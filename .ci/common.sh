# What the scripts in this folder share. Each works in a temporary $folder; ENV_FOLDER names one to keep and use again.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

folder=$(realpath -m "${ENV_FOLDER:-$(mktemp -d)}")
mkdir -p "$folder"
clean_up() { [[ ${ENV_FOLDER-} ]] || rm -rf "$folder"; }
trap clean_up EXIT

apt_install() {
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

# The servers and the browser that tests start on loopback.
install_servers() {
    local packages=()
    compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || packages+=(postgresql)
    PATH=$PATH:/usr/sbin command -v pgbouncer >/dev/null || packages+=(pgbouncer)
    command -v chromium >/dev/null || packages+=(chromium)
    [[ -x /usr/sbin/nginx ]] || packages+=(nginx-light)
    [[ -x /usr/sbin/apache2 ]] || packages+=(apache2-bin)
    [[ -x /usr/sbin/sshd ]] || packages+=(openssh-server)
    if ((${#packages[@]})); then
        apt_install "${packages[@]}"
    fi
    export PATH=$PATH:$folder/seaweedfs/bin
    command -v weed >/dev/null || micromamba create -y -q -p "$folder/seaweedfs" -c conda-forge seaweedfs
}

# `make_python NAME VERSION` puts that Python, with pip and uv, in $folder/NAME, and makes it $python.
make_python() {
    python=$folder/$1/bin/python
    [[ -x $python ]] || micromamba create -y -q -p "$folder/$1" -c conda-forge "python=$2" pip
    [[ -x $folder/$1/bin/uv ]] || "$python" -m pip install -q --root-user-action=ignore uv
}

install() { "$python" -m uv pip install -q --python "$python" "$@"; }

# Only pip looks for the small build of PyTorch that a machine may keep.
install_torch() { "$python" -m pip install -q --root-user-action=ignore --no-compile torch==2.13.0; }

# The tests that depend most on the versions of Python and of libraries. None of them needs a server or a clock.
quick_share=(
    tests/params tests/targets/tables
    tests/targets/formats/{csv,test_builtin.py,test_columnar.py,test_excel.py}
    tests/targets/{sharded/test_types.py,test_private_apis.py,test_unpickling.py}
    tests/reuse/test_changes_in_place.py tests/store/test_{other_versions,released}.py
    tests/examples/test_examples.py
)

# The whole suite on $python, or with `--quick` its share. Other arguments go to pytest.
run_tests() {
    unset CI  # tests of PyTorch may skip: it is too large to install everywhere
    if [[ ${1-} == --quick ]]; then
        set -- -o "testpaths=${quick_share[*]}" "${@:2}"
    else
        install_servers
    fi
    "$python" -m pytest -q -n auto -o "cache_dir=$folder/pytest" "$@"
}
