import subprocess
import sys


def run(code):
    return subprocess.run([sys.executable, "-c", f"import sys; {code}"], capture_output=True, text=True)


def test_no_http_library_is_imported_until_a_client_is():
    result = run(
        "import pulling.clients, pulling.errors, pulling.response, pulling.testing;"
        "print({'requests', 'urllib3', 'pycurl'} & set(sys.modules))"
    )
    assert result.stdout == "set()\n", result.stderr


def test_a_missing_extra_names_the_install_command():
    result = run("sys.modules['pycurl'] = None; from pulling.clients import CurlClient")
    assert 'pip install "django-paceline[curl]"' in result.stderr
