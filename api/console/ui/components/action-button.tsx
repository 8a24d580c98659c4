import type { ComponentChildren } from 'preact'
import { useState } from 'preact/hooks'
import { getErrorMessage } from '../../../../actors/core/error.ts'
import { refreshAll } from '../use-polling.ts'
import { showToast } from './toasts.tsx'

/** If it resolves to a string, that is shown in a toast. */
type AsyncAction = () => Promise<unknown>

/** Runs an action, shows its result or error in a toast, and refreshes the page's data. */
export function useAction(): [isRunning: boolean, runAction: (action: AsyncAction) => Promise<void>] {
  const [isRunning, setRunning] = useState(false)
  async function runAction(action: AsyncAction) {
    setRunning(true)
    try {
      const message = await action()
      if (typeof message === 'string') showToast({ text: message, severity: 'success' })
    } catch (error) {
      showToast({ text: getErrorMessage(error), severity: 'error' })
    }
    setRunning(false)
    refreshAll()
  }
  return [isRunning, runAction]
}

interface ActionButtonProps {
  action: AsyncAction
  primary?: boolean
  /** If set, the user must confirm this prompt first. */
  confirmation?: string
  children: ComponentChildren
}

export function ActionButton({ action, primary, confirmation, children }: ActionButtonProps) {
  const [isRunning, runAction] = useAction()
  const handleClick = () => (!confirmation || confirm(confirmation)) && runAction(action)
  return (
    <button type="button" class={primary ? 'primary' : undefined} disabled={isRunning} onClick={handleClick}>
      {children}
    </button>
  )
}
