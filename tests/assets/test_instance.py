import pytest

from substrate_assets.launch.instance import with_certificate_check


@pytest.mark.services
@pytest.mark.parametrize("query", ["", "?socket_timeout=5", "?ssl_cert_reqs=required"])
def test_celery_takes_a_redis_url_with_tls_and_checks_its_certificate(query):
    import celery

    url = with_certificate_check(f"rediss://127.0.0.1:1/0{query}")
    settings = celery.Celery(backend=url, set_as_current=False).backend.connparams
    assert settings["ssl_cert_reqs"].name == "CERT_REQUIRED"
