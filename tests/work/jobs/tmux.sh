# shellcheck shell=bash
export LANG=C.UTF-8 TERM=xterm
screen_shows() { tmux capture-pane -p >screen && shows screen "$1"; }
runs() { expect "$1" tmux display -p '#{pane_current_command}'; }
tmux new-session -d -x 100 -y 30 'bash --norc'
tmux send-keys 'sleep 1000' Enter
eventually runs sleep
tmux send-keys C-z
eventually screen_shows 'Stopped +sleep 1000'
tmux send-keys 'bg; jobs' Enter
eventually screen_shows 'Running +sleep 1000 &'
tmux send-keys fg Enter
eventually runs sleep
tmux send-keys C-c
eventually runs bash
tmux resize-window -x 77 -y 22
# shellcheck disable=SC2016 # For the shell in the pane.
tmux send-keys 'echo "status $? size $(stty size)"' Enter
eventually screen_shows '^status 130 size 22 77'
tmux kill-server
