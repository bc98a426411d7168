# offers.fish SHARE LINE: what fish offers at the end of LINE.
set fish_complete_path $argv[1]/fish/vendor_completions.d
complete -C $argv[2] | cut -f 1
