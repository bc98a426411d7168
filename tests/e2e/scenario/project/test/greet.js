require('assert').strictEqual(require('../src/greet')('  Ada '), 'Hello, Ada!');
console.log('1 test passed');
