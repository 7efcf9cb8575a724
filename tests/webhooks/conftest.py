from tests.integrations.conftest import team as team
