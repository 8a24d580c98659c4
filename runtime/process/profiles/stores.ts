import { ThorError } from '../../../actors/core/error.ts'
import { getAllStoreNames, getDocumentStoreNames } from '../../../actors/view/storage.ts'
import type { View } from '../../../actors/view/view.ts'
import { MongoStore } from '../../adapters/mongo/store.ts'
import type { Store } from '../../ports/store.ts'
import { type ClusterSettings, getStoreSetting, parseNamespace } from '../settings.ts'
import { connectOrThrow } from './connect-or-throw.ts'

interface Options {
  readonly isWriter: boolean
  /** Closes the clients, also if a later one fails to connect. */
  readonly resources: AsyncDisposableStack
}

/** Opens the main store and each named store that has a URL. One with no URL is part of the main store. */
export async function openStores(
  views: readonly View[],
  { mongoUrl, variables }: Pick<ClusterSettings, 'mongoUrl' | 'variables'>,
  { isWriter, resources }: Options,
): Promise<Store> {
  const outputs = views.flatMap((view) => view.outputs)
  const namedStores = getAllStoreNames(outputs).map((name) => ({ name, ...getStoreSetting(variables, name) }))
  const openStore = async (variable: string, url: string, isRequired: boolean) => {
    const createStore = async () => new MongoStore(url, parseNamespace(variables))
    const store = await connectOrThrow('MongoDB', variable, createStore, 'bad-setting')
    resources.defer(() => store.close())
    if (isRequired) await connectOrThrow('MongoDB', variable, () => store.ping())
    return store
  }

  const mainStore = await openStore('THOR_MONGO_URL', mongoUrl, true)
  const { separateStores } = mainStore.records
  for (const { name, variable, url } of namedStores) {
    if (url) {
      // The API role and the history tolerate an outage of a named store, so they start without it.
      const isRequired = isWriter && getDocumentStoreNames(outputs).includes(name)
      mainStore.attach(name, await openStore(variable, url, isRequired))
    } else if ((await separateStores.find({ id: name })).length > 0) {
      throw new ThorError(
        'bad-setting',
        `${variable} is not set, and this cluster has run with it. Set it. To move the store back, set it to the value of THOR_MONGO_URL.`,
      )
    }
  }
  return mainStore
}
