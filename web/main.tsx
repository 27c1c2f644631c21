import './ui/base.css'
import { render } from 'preact'
import { signIn } from './data/api.ts'
import { App } from './shell/app.tsx'

// The page itself says when it is not signed in.
const show = (): void => render(<App />, document.body)
signIn().then(show, show)
