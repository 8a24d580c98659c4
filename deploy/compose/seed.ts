// Creates and seeds the shop's databases on the PostgreSQL server whose URL is the first argument.
// Idempotent.
import { parseShopSettings } from '../../api/demo/settings.ts'
import { openShopDatabases } from '../local/shop-databases.ts'

const shop = await openShopDatabases(process.argv[2] as string, parseShopSettings(process.env).products)
await shop.stop()
