// Lowest layer first. A module may import only from lower layers, and never from a neighbor in its own.
const LAYERS = [
  ['actors/core'],
  ['actors/view'],
  ['actors/dialects', 'actors/routing', 'actors/document'],
  ['actors/cdc', 'actors/lifecycle'],
  ['actors/index.ts'],
  ['actors/shop'],

  ['runtime/base'],
  ['runtime/ports'],
  ['runtime/adapters', 'runtime/observability'],
  ['runtime/supervision'],
  ['runtime/state'],
  ['runtime/messaging', 'runtime/sources', 'runtime/read-path'],
  ['runtime/actor-system', 'runtime/change-capture'],
  ['runtime/sweeps'],
  ['runtime/highway', 'runtime/retries', 'runtime/history'],
  ['runtime/router'],
  ['runtime/audit', 'runtime/inspection'],
  ['runtime/process'],

  ['api/http/common'],
  [
    'api/http/display',
    'api/http/operations',
    'api/http/peer',
    'api/http/probes',
    'api/scaffold',
    'api/testing',
  ],
  ['api/console', 'api/demo'],
  ['api/http/server.ts'],
  ['api/http/serve.ts'],
  ['api/cli'],

  ['deploy'],
]

const SERVER_CLIENTS = '^node_modules/(pg|pg-[^/]+|kafkajs|mongodb|bullmq|ioredis|@electric-sql)/'

const toPattern = (modules) => `^(${modules.map(RegExp.escape).join('|')})(/|$)`
const forbid = (name, from, to) => ({ name, severity: 'error', from, to })

export default {
  forbidden: [
    forbid('no-cycle', {}, { circular: true }),
    ...LAYERS.flatMap((layer, index) =>
      layer.map((module) =>
        forbid(
          'no-upward-import',
          { path: toPattern([module]) },
          { path: toPattern([...LAYERS.slice(index).flat(), 'test']), pathNot: toPattern([module]) },
        ),
      ),
    ),
    forbid('module-has-no-layer', { pathNot: toPattern([...LAYERS.flat(), 'test']) }, {}),
    forbid(
      'only-process-imports-adapters',
      { path: '^(runtime|api)/', pathNot: '^runtime/(adapters|process)/' },
      { path: '^runtime/adapters/' },
    ),
    forbid(
      'only-adapters-import-clients',
      { path: '^(actors|runtime|api)/', pathNot: '^runtime/adapters/' },
      { path: SERVER_CLIENTS },
    ),
    forbid(
      'actors-do-no-io',
      { path: '^actors/' },
      { dependencyTypes: ['core'], pathNot: '^(node:)?(crypto|util)$' },
    ),
    forbid('runtime-never-imports-shop', { path: '^runtime/' }, { path: '^actors/shop/' }),
    forbid(
      'shop-uses-only-public-api',
      { path: '^actors/shop/' },
      { pathNot: '^(actors/(shop/|index\\.ts$)|node_modules/)' },
    ),
  ],
  options: {
    // Includes type-only imports.
    tsPreCompilationDeps: true,
    doNotFollow: { path: '^(node_modules|dist)/' },
    enhancedResolveOptions: {
      exportsFields: ['exports'],
      conditionNames: ['import', 'require', 'node', 'default'],
    },
  },
}
