import { expect, test } from 'vitest'
import { testViews } from '../../api/testing/index.ts'
import { createItemView, createQuery, SCHEMA, watchItem } from '../support/fixtures/check-cases.ts'

// This starts a separate PGlite instance, which takes as long as all other tests of the kit together.
test('the test kit rejects a view that thor start would reject', async () => {
  const load = createQuery('select id as key, name from item where id in @')
  const views = [createItemView('one', { load, dirty: watchItem([]) })]
  await expect(testViews({ views, sql: SCHEMA })).rejects.toThrow(/Add 'name' to the list/)
})
