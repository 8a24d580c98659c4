/*! Includes Preact (c) Jason Miller and uPlot (c) Leon Sorokin, both under the MIT licence. */
import 'uplot/dist/uPlot.min.css'
import './styles/theme.css'
import './styles/layout.css'
import './styles/components.css'
import './styles/actor.css'
import './styles/storefront.css'
import { render } from 'preact'
import { AuthGuard } from './auth-guard.tsx'

render(<AuthGuard />, document.body)
