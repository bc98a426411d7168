// A registry of one package, on a free port of the loopback. Its argument is the package's archive.
const archive = require('fs').readFileSync(process.argv[2]);
const manifest = require('./package/package.json');

const server = require('http').createServer((request, response) => {
  if (request.url.endsWith('.tgz')) return response.end(archive);
  const tarball = `http://${request.headers.host}/${manifest.name}.tgz`;
  const versions = {[manifest.version]: {...manifest, dist: {tarball}}};
  response.setHeader('Content-Type', 'application/json');
  response.end(JSON.stringify({name: manifest.name, 'dist-tags': {latest: manifest.version}, versions}));
});
server.listen(0, '127.0.0.1', () => console.log(server.address().port));
