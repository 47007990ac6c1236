# Shared by the scripts that set up another machine in a folder.

# use_folder FOLDER PROGRAM...: check that the programs exist, and set $checkout and $folder.
use_folder() {
    checkout=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
    [ -n "$1" ] || refuse "Name a folder to set up."
    folder=$(realpath --canonicalize-missing "$1")
    [[ $folder/ != "$checkout"/* ]] || refuse "Name a folder outside the checkout."
    for program in "${@:2}"; do
        command -v "$program" >/dev/null || refuse "$program is not installed."
    done
    mkdir -p "$folder"
}

refuse() {
    echo "$1 The top of $0 says how to use it." >&2
    exit 2
}

# The folder is set up again whenever the dependencies may have changed.
is_set_up() { cmp --silent "$checkout/pyproject.toml" "$folder/pyproject.toml"; }
note_set_up() { cp "$checkout/pyproject.toml" "$folder/pyproject.toml"; }
