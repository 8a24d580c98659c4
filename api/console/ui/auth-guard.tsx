import { useEffect, useState } from 'preact/hooks'
import type { ConsoleMetadata } from '../metadata.ts'
import { hasToken, saveToken, UNAUTHORIZED_EVENT } from './api-client.ts'
import { AppLayout } from './app-layout.tsx'
import { createSubmitHandler } from './components/create-submit-handler.ts'
import { Logo } from './components/logo.tsx'
import { Notice } from './components/panel.tsx'
import { usePolling } from './use-polling.ts'

/** Renders the console, or the sign-in form after a 401. */
export function AuthGuard() {
  const [isUnauthorized, setUnauthorized] = useState(false)
  useEffect(() => addEventListener(UNAUTHORIZED_EVENT, () => setUnauthorized(true)), [])
  return isUnauthorized ? <SignInForm onSignIn={() => setUnauthorized(false)} /> : <ConsoleLoader />
}

function ConsoleLoader() {
  const { data, error } = usePolling<ConsoleMetadata>('ops/console/metadata', 5000)
  return data ? <AppLayout metadata={data} /> : <Notice>{error}</Notice>
}

function SignInForm({ onSignIn }: { onSignIn(): void }) {
  const handleSubmit = createSubmitHandler((getField) => {
    saveToken(getField('token').trim())
    onSignIn()
  })
  return (
    <form class="panel sign-in" onSubmit={handleSubmit}>
      <Logo />
      <label for="token">Token</label>
      <input id="token" name="token" type="password" pattern="\s*[!-~]+\s*" required />
      <p class="muted">
        The value of <code>THOR_TOKEN</code>. It is kept until this tab closes.
      </p>
      <Notice>{hasToken() && 'That token was refused.'}</Notice>
      <button type="submit" class="primary">
        Sign in
      </button>
    </form>
  )
}
