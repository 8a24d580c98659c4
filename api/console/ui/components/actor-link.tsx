import { getActorUrl } from '../routing.ts'

export function ActorLink({ actor: { view, key } }: { actor: { view: string; key: string } }) {
  return (
    <a href={getActorUrl(view, key)}>
      {view} {key}
    </a>
  )
}
