import { expect, test } from 'vitest'
import { defineConfig, postgres, view } from '../../../../actors/index.ts'

function defineItemConfig({ viewOptions = {}, sectionOptions = {}, outputOptions = {}, configOptions = {} }) {
  const itemView = view('item', { version: 1, ...viewOptions })
    .root('core', postgres('main'), {
      load: (db, keys) => db.selectFrom('item').where('id', 'in', keys).select('id as key'),
      dirty: (on) => [on('item').key('id')],
      ...sectionOptions,
    })
    .output('items', { fields: ['core'], indexes: { byCore: { core: 'asc' } }, ...outputOptions })
  return defineConfig({ views: [itemView], ...configOptions })
}

test('an output is public unless it sets access', () => {
  expect(defineItemConfig({}).views[0].viewDefinition.outputs[0].access).toBe('public')
})

test.each(['Token', 'private', true, null, undefined])('access: %j is rejected', (access) => {
  expect(() => defineItemConfig({ outputOptions: { access } })).toThrow(
    /Output "items": "access" is .*; expected 'public' or 'token'/,
  )
})

const access = 'token'

test.each([
  [{ outputOptions: { acess: access } }, /Output "items": option "acess" is unknown; expected .* access,/],
  [{ outputOptions: { history: { fields: ['core'], access } } }, /"history": option "access" is unknown/],
  [{ outputOptions: { queries: { all: { index: 'byCore', access } } } }, /Query "all": option "access"/],
  [{ sectionOptions: { access } }, /Section "core": option "access" is unknown/],
  [{ viewOptions: { access } }, /View "item": option "access" is unknown/],
  [{ configOptions: { access } }, /defineConfig\(\): option "access" is unknown/],
])('the misspelt or misplaced option in %j is rejected', (options, message) => {
  expect(() => defineItemConfig(options)).toThrow(message)
})
