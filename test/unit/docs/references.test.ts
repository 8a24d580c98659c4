import { existsSync, globSync, readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { describe, expect, test } from 'vitest'

const REPOSITORY_ROOT = join(import.meta.dirname, '../../..')
const PAGES = globSync(['*.md', 'docs/**/*.md'], { cwd: REPOSITORY_ROOT })

const CODE_BLOCK = /^ *```.*?^ *```/gms
const CODE_SPAN = /`[^`]+`/g
const RELATIVE_LINK = /\]\((?![a-z]+:)([^)]+)\)/g
const REPOSITORY_PATH = /(?<![\w./-])(?:actors|api|deploy|docs|runtime|test)\/[\w./-]*/g
// The argument of the manual's `ops` shell function is a URL path, as in `ops actors/product/1`.
const OPS_COMMAND = /\bops \S+/g

const readPage = (page) => readFileSync(join(REPOSITORY_ROOT, page), 'utf8')
const existsInRepository = (path) => existsSync(join(REPOSITORY_ROOT, path))
const removeCodeBlocks = (markdown) => markdown.replaceAll(CODE_BLOCK, '')

/** Returns the anchor that GitHub generates for each heading. */
function getAnchors(markdown) {
  return [...removeCodeBlocks(markdown).matchAll(/^#+ (.+)$/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replaceAll(/[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-'),
  )
}

function findBrokenLinks(page, markdown) {
  const prose = removeCodeBlocks(markdown).replaceAll(CODE_SPAN, '')
  const links = [...prose.matchAll(RELATIVE_LINK)].map(([, link]) => link)
  return links.filter((link) => {
    const [path, anchor] = link.split('#')
    const target = path ? join(dirname(page), path) : page
    return !existsInRepository(target) || (anchor && !getAnchors(readPage(target)).includes(anchor))
  })
}

function findMissingPaths(markdown) {
  const code = [...(markdown.match(CODE_BLOCK) ?? []), ...(removeCodeBlocks(markdown).match(CODE_SPAN) ?? [])]
  const paths = code.join('\n').replaceAll(OPS_COMMAND, '').match(REPOSITORY_PATH) ?? []
  return paths.filter((path) => !existsInRepository(path))
}

describe.each(PAGES)('%s', (page) => {
  test('every relative link and anchor resolves', () => {
    expect(findBrokenLinks(page, readPage(page))).toEqual([])
  })

  test('every repository path exists', () => {
    expect(findMissingPaths(readPage(page))).toEqual([])
  })
})

test('the README links to every page of the manual', () => {
  const readme = readPage('README.md')
  const manualPages = PAGES.filter((page) => page.startsWith('docs/'))
  expect(manualPages).not.toEqual([])
  expect(manualPages.filter((page) => !readme.includes(`](${page})`))).toEqual([])
})

test('a missing file, anchor or path is reported', () => {
  const markdown = [
    '[valid](LICENSE), [valid](#thor), [file](missing.md), [anchor](README.md#missing)',
    '`test/unit/`, `test/missing.ts`',
    '```sh\nnode api/missing.ts\n```',
  ].join('\n')
  expect(findBrokenLinks('README.md', markdown)).toEqual(['missing.md', 'README.md#missing'])
  expect(findMissingPaths(markdown)).toEqual(['api/missing.ts', 'test/missing.ts'])
})
