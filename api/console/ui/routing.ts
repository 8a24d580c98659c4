import { useEffect, useState } from 'preact/hooks'
import { encodeUrl } from './api-client.ts'

export const getActorUrl = (view: string, key: string) => encodeUrl`#page=actor&view=${view}&key=${key}`

/** The current route. It is stored in the URL hash, so that every page has a shareable link. */
export function useRoute(): URLSearchParams {
  const [hash, setHash] = useState(location.hash)
  useEffect(() => {
    const syncHash = () => setHash(location.hash)
    addEventListener('hashchange', syncHash)
    syncHash()
    return () => removeEventListener('hashchange', syncHash)
  }, [])
  return new URLSearchParams(hash.slice(1))
}
