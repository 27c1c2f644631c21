import './shell.css'
import type { JSX } from 'preact'
import { Audit } from '../audit/index.tsx'
import { Changes } from '../changes/index.tsx'
import { Charts } from '../charts/index.tsx'
import { Chat } from '../chat/index.tsx'
import { useFeed } from '../data/feed.ts'
import { useRoute, type View } from '../data/route.ts'
import { Inspector } from '../inspector/index.tsx'
import { Plugins } from '../plugins/index.tsx'
import { Timeline } from '../timeline/index.tsx'
import { Loading } from '../ui/states.tsx'

const PAGES = { chat: Chat, timeline: Timeline, requests: Inspector, charts: Charts, changes: Changes, audit: Audit }

export function App(): JSX.Element {
  const route = useRoute()
  return (
    <main class="view">
      {route.page === 'session' && <Session key={route.id} {...route} />}
      {route.page === 'plugins' && <Plugins />}
    </main>
  )
}

function Session({ id, view, at }: { id: string; view: View; at?: number }): JSX.Element {
  const feed = useFeed(id)
  const Page = PAGES[view]
  return feed.isReady ? <Page feed={feed} at={at} /> : <Loading />
}
