import { readFile } from 'node:fs/promises'
import { fileURLToPath } from 'node:url'
import type { App } from '../http/common/app.ts'
import { memoizeAsync } from './memoize-async.ts'

/** Blocks cross-origin resources and DOM injection sinks such as `innerHTML`. */
const CONTENT_SECURITY_POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
].join('; ')

const INDEX_HTML = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Thor</title>
<link rel="icon" href="console/icon.svg">
<link rel="stylesheet" href="console/main.css">
<script type="module" src="console/main.js"></script>
<body></body>
</html>`

const ICON_SVG = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 32 32">
<rect width="32" height="32" rx="8" fill="#5b5bd6"/><path d="M18 5 8 18h7l-1 9 10-13h-7z" fill="#fff"/></svg>`

const resolveUiPath = (name: string) => fileURLToPath(new URL(`ui/${name}`, import.meta.url))

/** A checkout bundles the UI on the first request, so the bundle is current and does not delay start-up. */
const buildBundle = memoizeAsync(async () => {
  const { build } = await import('esbuild')
  const options = {
    entryPoints: [resolveUiPath('main.tsx')],
    outdir: resolveUiPath(''),
    bundle: true,
    minify: true,
  }
  const { outputFiles } = await build({ ...options, write: false })
  return new Map(outputFiles.map(({ path, text }) => [path, text]))
})

/** The published package contains the bundle that `npm run prepare` built. */
const readBundleFile = async (name: string) =>
  import.meta.url.endsWith('.ts')
    ? (await buildBundle()).get(resolveUiPath(name))
    : readFile(resolveUiPath(name), 'utf8')

/** These routes need no token: the assets contain no data, and the page must load to prompt for the token. */
export function registerAssetRoutes(app: App): void {
  const assets = [
    ['/', 'text/html', () => INDEX_HTML],
    ['/console/icon.svg', 'image/svg+xml', () => ICON_SVG],
    ['/console/main.js', 'text/javascript', () => readBundleFile('main.js')],
    ['/console/main.css', 'text/css', () => readBundleFile('main.css')],
  ] as const
  for (const [path, contentType, getContent] of assets) {
    app.get(path, { schema: { hide: true } }, async (_, reply) =>
      reply
        .type(`${contentType}; charset=utf-8`)
        .header('content-security-policy', CONTENT_SECURITY_POLICY)
        .header('x-content-type-options', 'nosniff')
        .header('cache-control', 'no-cache')
        .send(await getContent()),
    )
  }
}
