import swagger from '@fastify/swagger'
import swaggerUi from '@fastify/swagger-ui'
import Fastify, { type FastifyBaseLogger } from 'fastify'
import {
  jsonSchemaTransform,
  serializerCompiler,
  validatorCompiler,
  type ZodTypeProvider,
} from 'fastify-type-provider-zod'
import { ThorError } from '../../actors/core/error.ts'
import type { Thor } from '../../runtime/process/thor.ts'
import { DocumentReader } from '../../runtime/read-path/document-reader.ts'
import { registerConsoleRoutes } from '../console/routes.ts'
import { createAuthHook } from './common/access.ts'
import type { App } from './common/app.ts'
import { MAX_BODY_BYTES, sendProblem } from './common/problem.ts'
import type { KeyValidator } from './display/dependencies.ts'
import { registerDisplayRoutes } from './display/routes.ts'
import { registerOperationRoutes } from './operations/routes.ts'
import { registerPeerRoutes } from './peer/routes.ts'
import { registerProbeRoutes } from './probes/routes.ts'

export interface ServerOptions {
  readonly tokens: readonly string[]
  readonly logger: FastifyBaseLogger
  readonly validateKeys?: KeyValidator
  /** Registers routes under `/demo/`, which require the token. */
  readonly registerDemoRoutes?: (app: App) => void
}

/** Every process serves probes, operations and the console. Only the `api` role serves documents. */
export async function createServer(
  thor: Thor,
  { tokens, logger, validateKeys, registerDemoRoutes }: ServerOptions,
): Promise<App> {
  const { services } = thor
  const app = await createApp(logger)
  const registerWithAuth = (prefix: string, registerRoutes: (scope: App) => void) =>
    app.register(
      async (scope: App) => {
        scope.addHook('onRequest', createAuthHook(tokens))
        registerRoutes(scope)
      },
      { prefix },
    )

  registerProbeRoutes(app, { ...services, getState: () => thor.state })
  if (services.roles.includes('api')) {
    const { views, loadStatus, historyReader } = services
    registerDisplayRoutes(app, {
      views,
      loadStatus,
      historyReader,
      validateKeys,
      authenticateReader: createAuthHook(tokens),
      reader: new DocumentReader(services),
    })
  }
  await registerWithAuth('/ops', (scope) => registerOperationRoutes(scope, services))
  await registerWithAuth('/peer', (scope) => registerPeerRoutes(scope, services))
  if (registerDemoRoutes) await registerWithAuth('/demo', registerDemoRoutes)
  await registerConsoleRoutes(app, { ...services, tokens, hasDemoRoutes: registerDemoRoutes !== undefined })
  return app
}

async function createApp(logger: FastifyBaseLogger): Promise<App> {
  const app = Fastify({
    // Fastify logs each request at `info`, and a healthy process should log nothing.
    loggerInstance: logger.child({}, { level: logger.level === 'info' ? 'warn' : logger.level }),
    bodyLimit: MAX_BODY_BYTES,
    // By default there is no timeout for receiving a request.
    requestTimeout: 60_000,
    routerOptions: { maxParamLength: 16_384 },
    frameworkErrors: (error, request, reply) => void sendProblem(error, request, reply),
  }).withTypeProvider<ZodTypeProvider>()
  app.setValidatorCompiler(validatorCompiler)
  app.setSerializerCompiler(serializerCompiler)
  app.removeContentTypeParser('text/plain')
  app.setErrorHandler(sendProblem)
  app.setNotFoundHandler(({ method }) => {
    throw new ThorError('not-found', `This process has no such ${method} route. /docs lists its routes.`)
  })

  await app.register(swagger, {
    transform: jsonSchemaTransform,
    openapi: {
      info: { title: 'Thor', version: '1' },
      components: { securitySchemes: { token: { type: 'http', scheme: 'bearer' } } },
    },
  })
  await app.register(swaggerUi, { routePrefix: '/docs' })
  return app
}
