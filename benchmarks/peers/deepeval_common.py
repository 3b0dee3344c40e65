from common import CONCURRENCY, MODEL, OUT, TUNED
from deepeval import evaluate
from deepeval.evaluate import AsyncConfig, CacheConfig, DisplayConfig
from deepeval.models import OpenAIModel


def model():
    """By default DeepEval builds a new HTTP client a call; tuned shares one."""
    import openai

    return OpenAIModel(
        model=MODEL, **({"async_http_client": openai.DefaultAioHttpClient()} if TUNED else {})
    )


def run(cases, metrics, run_async=True):
    results = evaluate(
        cases,
        metrics,
        async_config=AsyncConfig(run_async=run_async, max_concurrent=CONCURRENCY),
        display_config=DisplayConfig(
            show_indicator=False, print_results=False, inspect_after_run=False, results_folder=OUT
        ),
        cache_config=CacheConfig(write_cache=False, use_cache=False),
    ).test_results
    assert all(len(r.metrics_data) == len(metrics) for r in results)
    return len(results), sum(r.success for r in results)
