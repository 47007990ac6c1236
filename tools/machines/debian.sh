# Shared by the scripts that need a driver from Debian. They run on Debian too.

# unpack_packages RELEASE PACKAGE...: unpack the packages and all that they need into $folder/root.
# Installing a driver would register it for the whole system, and might need a newer Debian.
# This sets $libraries, and $loader, the command that starts a program with those libraries.
unpack_packages() {
    libraries=$folder/root/usr/lib/x86_64-linux-gnu:$folder/root/lib/x86_64-linux-gnu
    if [ ! -e "$folder/unpacked" ]; then
        mkdir -p "$folder/lists/partial" "$folder/archives/partial"
        local mirror=$(apt-get indextargets --format '$(REPO_URI)' "Label: Debian" | sed -n 1p)
        echo "deb $mirror $1 main" > "$folder/sources.list"
        local apt=(
            apt-get -qq -o Debug::NoLocking=1 -o "Dir::Cache=$folder" -o Dir::State::Status=/dev/null
            -o "Dir::State::Lists=$folder/lists" -o "Dir::Etc::SourceList=$folder/sources.list"
            -o Dir::Etc::SourceParts=-
        )
        "${apt[@]}" update
        "${apt[@]}" install --download-only --no-install-recommends --yes "${@:2}"
        for package in "$folder"/archives/*.deb; do dpkg --extract "$package" "$folder/root"; done
        touch "$folder/unpacked"
    fi
    loader=("$(find "$folder/root" -type f -name ld-linux-x86-64.so.2)" --library-path "$libraries")
}
